"""coterie init"""

from typing import Annotated, Any

from typer import Option

from coterie.cli.options import Data, SettingsFile, with_setting_options


@with_setting_options
def init(
    settings: SettingsFile = None,
    *,
    data: Data = None,
    out: Annotated[str | None, Option(help="The folder for the results.")] = None,
    changes: dict[str, Any],
) -> None:
    """Add coterie's stages and settings to this git repository; by default, those of `fit`."""
    from coterie.experiment.check import check_data, check_settings
    from coterie.experiment.settings.files import OWN_KEY, SHORT_STUDY, load_settings, parse_yaml
    from coterie.stages import study_of
    from coterie.tracking.repository import PARAMS, is_own_clone, set_up

    stated = parse_yaml(PARAMS.read_text("utf-8-sig"), PARAMS) if PARAMS.exists() else {}
    is_set_up = OWN_KEY in stated or is_own_clone()
    if not (settings or is_set_up or data):
        raise ValueError("name your table and its class column, with --data and --target")
    base = settings or (PARAMS if is_set_up else SHORT_STUDY)
    chosen = load_settings(base, changes | {"data.source": data})
    check_settings(chosen)
    check_data(chosen)
    changed = set_up(chosen, study_of(chosen), out)
    print(f"Wrote {', '.join(map(str, changed))}." if changed else "Nothing to change.")
    print("Next: dvc repro")
