"""What the mention resolver knows of English words."""

import zipfile
from functools import cache
from typing import Any, Literal

from vstory.text.jars import METEOR, jar

Sex = Literal["male", "female"]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


PRONOUNS: dict[str, Sex] = {
    **dict.fromkeys(("he", "him", "his", "himself"), "male"),
    **dict.fromkeys(("she", "her", "hers", "herself"), "female"),
}
PLURAL_PRONOUNS = _words("they them their theirs themselves")
PLURAL_PHRASES = _words("two pair duo trio couple")  # after "the"
TITLES: dict[str, Sex | None] = {
    **dict.fromkeys(("mr", "mister", "sir", "lord"), "male"),
    **dict.fromkeys(("mrs", "ms", "miss", "madam", "mme"), "female"),
    **dict.fromkeys(("dr", "prof"), None),
}
# These may describe anyone who is already in the story. A role, such as "the waiter", is new.
GENERIC_NOUNS = _words("man woman guy lady gentleman girl boy")
KIN = _words(  # these need no determiner
    "mom mum mommy mummy mama mother dad daddy papa father grandma granny grandmother grandpa "
    "grandfather auntie aunty"
)
_MEN = _words(
    "man guy gentleman boy father dad son brother husband boyfriend uncle nephew grandfather "
    "grandpa groom king prince waiter businessman policeman salesman priest daddy papa"
)
_WOMEN = _words(
    "woman lady girl mother mom daughter sister wife girlfriend aunt niece grandmother grandma "
    "bride queen princess waitress businesswoman actress maid mum mommy mummy mama granny auntie "
    "aunty"
)
_ROLES = _words(
    "person child kid baby teenager friend stranger neighbor neighbour cousin partner colleague "
    "coworker boss assistant secretary manager owner customer client guest visitor doctor nurse "
    "patient teacher professor student officer detective cop agent guard soldier captain sheriff "
    "judge lawyer driver pilot chef bartender clerk actor singer dancer coach reporter scientist "
    "thief killer suspect victim chief farmer hunter"
)
PERSON_NOUNS: dict[str, Sex | None] = {
    **dict.fromkeys(_MEN, "male"),
    **dict.fromkeys(_WOMEN, "female"),
    **dict.fromkeys(_ROLES),
}
DEFINITE = _words("the this that his her their my our your 's")
INDEFINITE = _words("a an another one")
PLACE_PREPOSITIONS = _words("in into near across throughout")
CONJUNCTIONS = _words("and but while when as because that so if before after until then who")
FUNCTION_WORDS = (CONJUNCTIONS | DEFINITE | INDEFINITE | PLACE_PREPOSITIONS) | _words(
    "i me mine myself you yours yourself we us ours ourselves it its itself these those what "
    "which whom whose where why how whoever whatever whenever wherever whether whereas am is are "
    "was were be been being has have had do does did can ca cannot could shall should will wo "
    "would may might must of to for from with without at on onto by about against among amongst "
    "amid amidst beside between during since toward towards upon via per than or nor although "
    "though unless despite everyone everybody everything someone somebody something anyone "
    "anybody anything nobody nothing others else oh hey wow yeah hmm uh um huh ugh ah whoa oops"
)
# Given names that are everyday words too. Lower-case text can't tell the two apart.
EVERYDAY_WORDS = _words(
    "amber angel april art autumn bill bob brandy chase christian crystal daisy dawn dean destiny "
    "diamond don drew ebony faith frank gene grace grant guy holly hope hunter jack jade jasmine "
    "jay jean jesus joy june lance mark mason max may melody misty pat patty penny raven ray "
    "rich rob robin rose sandy savannah sherry sierra sue summer victor will"
)
# Tales use these as names: "Hare asked Elephant".
ANIMALS = _words(
    "ant antelope ape baboon badger bat bear beaver bee beetle bird buffalo bull bunny butterfly "
    "calf camel cat caterpillar chameleon cheetah chick chicken cobra cock cockroach cow coyote "
    "crab crane cricket crocodile crow deer dog dolphin donkey dove dragon duck duckling eagle "
    "elephant fish flamingo fly fox frog gazelle giraffe goat goose gorilla grasshopper hare hawk "
    "hedgehog hen heron hippo hippopotamus horse hyena impala jackal kangaroo kitten lamb leopard "
    "lion lioness lizard millipede mole mongoose monkey mosquito mouse ostrich otter owl ox panda "
    "parrot peacock penguin pig pigeon piglet porcupine puppy python rabbit rat rhino rhinoceros "
    "rooster shark sheep sloth snail snake sparrow spider squirrel stork swan tiger toad tortoise "
    "turtle vulture warthog weasel whale wolf worm zebra"
)
SPEECH_VERBS = _words(
    "said says asked asks answered answers replied replies shouted shouts whispered whispers "
    "cried cries laughed laughs thought thinks told tells"
)
# With the speech verbs and the words that end in -ed, these mark what stands before as a subject.
VERBS = SPEECH_VERBS | _words(
    "is was has had does did can could will would ate became began brought came comes fell felt "
    "flew found gave gets goes got heard hid kept knew left likes lives looks lost loves made met "
    "put ran runs sang sat saw sees slept spoke stood swam takes threw took wants went woke"
)
_TIMES = _words(
    "monday tuesday wednesday thursday friday saturday sunday january february march july august "
    "september october november december christmas easter halloween thanksgiving"
)


@cache
def times_and_places() -> frozenset[str]:
    """Days, months, countries and continents: capitalised, but nobody's name."""
    from faker.providers.address.en import Provider

    continents = {"africa", "america", "asia", "europe"}
    places = {country.lower() for country in Provider.countries} | continents
    return _TIMES | places - common_names().keys()


@cache
def common_names() -> dict[str, Sex | None]:
    """Some 700 frequent given names, in lower case, with their sex unless both bear them."""
    from faker.providers.person.en_US import Provider

    return _by_sex(Provider)


@cache
def given_names() -> dict[str, Sex | None]:
    """Some 7,000 given names, in the same form."""
    from faker.providers.person.en import Provider

    return _by_sex(Provider) | common_names()


def _by_sex(provider: Any) -> dict[str, Sex | None]:
    male, female = set(provider.first_names_male), set(provider.first_names_female)
    return {
        name.lower(): "male" if name not in female else "female" if name not in male else None
        for name in male | female
    }


@cache
def _dictionary() -> frozenset[str]:
    """WordNet's words and irregular forms, which METEOR carries for its synonyms."""
    with zipfile.ZipFile(jar(METEOR)) as archive:
        words = archive.read("synonym/english.synsets").decode().split("\n")[::2]
        return frozenset([*words, *archive.read("synonym/english.exceptions").decode().split()])


def is_english(word: str) -> bool:
    """Whether a lower-case word, or each part of a compound, is in the dictionary."""
    if "-" in word:
        return all(map(is_english, word.split("-")))
    stems = {word.removesuffix(end) for end in ("s", "es", "ed", "ing", "ly", "er", "est")}
    endings = (stem + end for stem in stems - {word} for end in ("", "e"))
    forms = {word, *endings, *(word[:-3] + "y" for end in ("ies", "ied") if word.endswith(end))}
    return word in FUNCTION_WORDS or not _dictionary().isdisjoint(forms)
