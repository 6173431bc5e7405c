"""The models that C source, ELF files and flash images add to a case when they are opened."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from inspector.case.input_file import InputFile, validate_input_file
from inspector.case.inputs import CaseInputs
from inspector.model.containers import ContainedModel, select_model

ModelSelector = Callable[[Sequence[ContainedModel], str], ContainedModel | None]
"""Returns one of the several models in the named file, or None to open none."""


def add_contained_models(
    files: Sequence[InputFile],
    inputs: CaseInputs,
    setting_keys: Iterable[str] = (),
    selector: ModelSelector = select_model,
) -> list[InputFile]:
    """Return `files`, which are about to join `inputs`, with the models that they contain.

    A container becomes its model. An ELF, and a RAM dump with any address, keep their kind
    and supply their only model to a case that has none. A dump that contains a model which is
    already open stays a capture. `setting_keys` are the dotted keys that the caller overrides.
    """
    all_files = (*inputs.files, *files)
    open_models = [file.content for file in all_files if file.kind == "model"]
    tables = (inputs.tables, *(file.profile.tables for file in all_files if file.kind == "profile"))
    keys = {*setting_keys, *(f"capture.{k}" for table in tables for k in table.get("capture", ()))}
    has_address = not keys.isdisjoint(("capture.address", "capture.symbol", "capture.base"))
    has_model = bool(open_models or inputs.get_files("signature"))
    result = []
    for file in files:
        is_kept = file.kind == "elf" or has_address
        models = () if is_kept and has_model else file.contained_models
        if not models or any(model.content in open_models for model in models):
            result.append(file)
        elif is_kept:
            result += [file, _create_model_file(file, models[0])] if len(models) == 1 else [file]
        elif len(models) == 1:
            result.append(_create_model_file(file, models[0]))
        elif model := selector(models, file.name):
            result.append(
                _create_model_file(replace(file, name=f"{file.name}:{model.name}"), model)
            )
    return result


def _create_model_file(container: InputFile, model: ContainedModel) -> InputFile:
    return validate_input_file(replace(container, kind="model", content=model.content))
