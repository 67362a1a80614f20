"""vstory cast, and vstory tell"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from vstory.core.errors import InputError
from vstory.core.limits import MAX_IMAGES, MAX_MEGAPIXELS

Images = Annotated[
    list[Path], Argument(metavar="IMAGE... | DIR | VIDEO", help="One sequence, in this order.")
]
Portraits = Annotated[
    list[str] | None, Option("--portrait", metavar="NAME=FILE", help="Name someone. Repeat it.")
]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]
Order = Annotated[str, Option(help="Of a folder's images: name, or time of capture.")]
OnBadImage = Annotated[str, Option(help="fail, or skip.")]
MaxImages = Annotated[int, Option(min=1, help="A longer sequence is refused.")]
MaxMegapixels = Annotated[float, Option(min=0, help="A larger image is a bad one.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
_FACES = "Without faces, no face pack is needed and tracking is less exact."
_ENDPOINT = "Send the pictures to this OpenAI-compatible server. Its key goes in $VSTORY_API_KEY."
_FIELDS = 'More fields for each request to the server, such as {"reasoning_effort": "none"}.'


def cast(
    context: Context,
    images: Images,
    portraits: Portraits = None,
    faces: Annotated[bool, Option(help=_FACES)] = True,
    sheet: Annotated[Path | None, Option(metavar="FILE", help="Draw a contact sheet.")] = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Write an appearances.json, for you to correct.")
    ] = None,
    device: Device = "auto",
    order: Order = "name",
    on_bad_image: OnBadImage = "fail",
    max_images: MaxImages = MAX_IMAGES,
    max_megapixels: MaxMegapixels = MAX_MEGAPIXELS,
    as_json: AsJson = False,
) -> None:
    """Find who is who in your own pictures. They never leave this machine."""
    from vstory.telling import telling

    tracks = telling.cast(**_keywords(context))
    rows = list(zip(tracks.images, tracks.people, strict=True))
    if as_json:
        fields = {"box", "character", "main"}
        entries = [
            {"path": path, "people": [person.model_dump(include=fields) for person in people]}
            for path, people in rows
        ]
        print(json.dumps({"images": entries}, indent=2))
        return
    for path, people in rows:
        names = [f"{p.character}{'' if p.main else ' (bystander)'}" for p in people]
        print(f"{path}: {', '.join(names) or 'nobody'}")


def tell(
    context: Context,
    images: Images,
    model: Annotated[
        str | None,
        Option(metavar="BUNDLE|HUB_NAME", help="A bundle, a vision-language model or its adapter."),
    ] = None,
    portraits: Portraits = None,
    appearances: Annotated[
        Path | None, Option(metavar="FILE", help="Who is who, instead of tracking: see `cast`.")
    ] = None,
    faces: Annotated[bool | None, Option("--faces/--no-faces", help=_FACES)] = None,
    cast_bias: Annotated[
        float | None, Option(help="How much to favour the names of those shown; 0 is off.")
    ] = None,
    style: Annotated[str | None, Option(metavar="TEXT", help='Such as "a ghost story".')] = None,
    words: Annotated[int | None, Option(metavar="N", help="About how many per passage.")] = None,
    language: Annotated[str | None, Option(metavar="L", help="Such as French.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Each gives another story.")] = None,
    template: Annotated[
        Path | None, Option(metavar="FILE", help="Your own request for a passage.")
    ] = None,
    endpoint: Annotated[str | None, Option(metavar="URL", help=_ENDPOINT)] = None,
    request_fields: Annotated[str | None, Option(metavar="JSON", help=_FIELDS)] = None,
    page: Annotated[
        Path | None, Option(metavar="FILE", help="Write the story with its pictures, as HTML.")
    ] = None,
    device: Device = "auto",
    order: Order = "name",
    on_bad_image: OnBadImage = "fail",
    max_images: MaxImages = MAX_IMAGES,
    max_megapixels: MaxMegapixels = MAX_MEGAPIXELS,
    as_json: AsJson = False,
) -> None:
    """Tell a story about your own pictures. They leave this machine only with --endpoint."""
    from vstory.telling import telling

    keywords = _keywords(context)
    if request_fields is not None:
        keywords["request_fields"] = _json_object(request_fields)
    story = telling.tell(**keywords)
    result = {"images": story.images, "passages": story.passages}
    print(json.dumps(result, indent=2) if as_json else story)


def _keywords(context: Context) -> dict[str, Any]:
    """A command's options, as the keywords of the Python function of its name."""
    keywords = {name: value for name, value in context.params.items() if name != "as_json"}
    return keywords | {"portraits": _by_name(keywords["portraits"])}


def _json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(fields := json.loads(text), dict):
            return fields
    cure = """Write it as '{"reasoning_effort": "none"}'."""
    raise InputError(f"--request-fields: {text} is no JSON object.", cure)


def _by_name(portraits: list[str] | None) -> dict[str, str]:
    files: dict[str, str] = {}
    for option in portraits or ():
        name, _, file = (part.strip() for part in option.partition("="))
        if not name or not file:
            raise InputError(f"--portrait {option}: is not NAME=FILE.", "Write it as Ann=ann.jpg.")
        if name in files:
            raise InputError(f"--portrait: {name} is given twice.", "Give one portrait per name.")
        files[name] = file
    return files
