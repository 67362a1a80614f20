"""vstory cast, and vstory tell"""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vstory.core.errors import InputError
from vstory.core.limits import MAX_IMAGES, MAX_MEGAPIXELS

Images = Annotated[
    list[Path], Argument(metavar="IMAGE... | DIR | VIDEO", help="One sequence, in this order.")
]
Portraits = Annotated[
    list[str] | None, Option("--portrait", metavar="NAME=FILE", help="Name someone. Repeat it.")
]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]
OnBadImage = Annotated[str, Option(help="fail, or skip.")]
MaxImages = Annotated[int, Option(min=1, help="A longer sequence is refused.")]
MaxMegapixels = Annotated[float, Option(min=0, help="A larger image is a bad one.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
_FACES = "Without faces, no face pack is needed and tracking is less exact."
_ENDPOINT = "Send the pictures to this OpenAI-compatible server. Its key goes in $OPENAI_API_KEY."


def cast(
    images: Images,
    portraits: Portraits = None,
    faces: Annotated[bool, Option(help=_FACES)] = True,
    sheet: Annotated[Path | None, Option(metavar="FILE", help="Draw a contact sheet.")] = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Write an appearances.json, for you to correct.")
    ] = None,
    device: Device = "auto",
    on_bad_image: OnBadImage = "fail",
    max_images: MaxImages = MAX_IMAGES,
    max_megapixels: MaxMegapixels = MAX_MEGAPIXELS,
    as_json: AsJson = False,
) -> None:
    """Find who is who in your own pictures. They never leave this machine."""
    from vstory.inference import casting

    tracks = casting.cast(
        images,
        _by_name(portraits),
        faces=faces,
        sheet=sheet,
        output=output,
        device=device,
        on_bad_image=on_bad_image,
        max_images=max_images,
        max_megapixels=max_megapixels,
    )
    rows = list(zip(tracks.images, tracks.people, strict=True))
    if as_json:
        fields = {"box", "character", "main"}
        found = [
            {"path": path, "people": [person.model_dump(include=fields) for person in people]}
            for path, people in rows
        ]
        print(json.dumps({"images": found}, indent=2))
        return
    for path, people in rows:
        names = [f"{p.character}{'' if p.main else ' (bystander)'}" for p in people]
        print(f"{path}: {', '.join(names) or 'nobody'}")


def tell(
    images: Images,
    model: Annotated[
        str | None,
        Option(metavar="BUNDLE|HUB_NAME", help="A trained bundle, or a vision-language model."),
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
    page: Annotated[
        Path | None, Option(metavar="FILE", help="Write the story with its pictures, as HTML.")
    ] = None,
    device: Device = "auto",
    on_bad_image: OnBadImage = "fail",
    max_images: MaxImages = MAX_IMAGES,
    max_megapixels: MaxMegapixels = MAX_MEGAPIXELS,
    as_json: AsJson = False,
) -> None:
    """Tell a story about your own pictures. They leave this machine only with --endpoint."""
    from vstory.inference import telling

    story = telling.tell(
        images,
        model,
        _by_name(portraits),
        appearances=appearances,
        faces=faces,
        cast_bias=cast_bias,
        style=style,
        words=words,
        language=language,
        seed=seed,
        template=template,
        endpoint=endpoint,
        page=page,
        device=device,
        on_bad_image=on_bad_image,
        max_images=max_images,
        max_megapixels=max_megapixels,
    )
    result = {"images": story.images, "passages": story.passages}
    print(json.dumps(result, indent=2) if as_json else story)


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
