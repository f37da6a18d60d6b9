"""Which points take no part, by their class: they are kept, but breed nothing and shape no surface."""

from collections.abc import Mapping, Sequence

import numpy as np

from pcup.errors import PcupError

CLASS_FIELDS = ("classification", "scalar_classification", "class", "label")
LAS_NOISE = (7, 18)


def excluded_rows(fields: Mapping[str, np.ndarray], only_classes: Sequence[int] | None) -> np.ndarray | None:
    """[N] mask, or None where the fields exclude nothing."""
    named = {name.lower(): values for name, values in fields.items() if values.ndim == 1}
    classes = next((named[name] for name in CLASS_FIELDS if name in named), None)
    masks = [named["withheld"] != 0] if "withheld" in named else []
    if only_classes is not None:
        if classes is None:
            raise PcupError(f"there is no field with classes ({', '.join(CLASS_FIELDS)}) to choose from")
        masks.append(~np.isin(classes, only_classes))
    elif classes is not None and {"withheld", "return_number", "returnnumber"} & named.keys():
        masks.append(np.isin(classes, LAS_NOISE))  # elsewhere these numbers may mean anything
    return np.logical_or.reduce(masks) if masks else None
