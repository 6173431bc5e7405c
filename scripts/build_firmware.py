"""Rebuild the bundled firmware image: `python -m scripts.build_firmware [--compiler PATH]`."""

from pathlib import Path

import click

from inspector.core.errors import InspectorError
from inspector.target.build import (
    VARIANTS,
    build_firmware,
    compute_firmware_id,
    get_bundled_image_path,
)


@click.command(help=__doc__)
@click.option("--compiler", help="A path, or a name on PATH.")
@click.option("--variant", type=click.Choice(list(VARIANTS)), default="helium", show_default=True)
@click.option("--out", type=click.Path(path_type=Path), help="Default: the bundled image.")
def main(compiler: str | None, variant: str, out: Path | None) -> None:
    if out is None and variant != "helium":
        raise click.UsageError(f"Only the Helium build is bundled; give --out for {variant}.")
    image = out or get_bundled_image_path()
    try:
        build_firmware(image, variant, compiler)
    except InspectorError as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"{image}: {compute_firmware_id()}")


if __name__ == "__main__":
    main()
