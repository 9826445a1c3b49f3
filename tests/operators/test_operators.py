"""Every operator, by its record, against PyTorch."""

import inspect
import pickle

import numpy as np
import pytest
import torch.nn.functional as F

import vkops
from tests import oracle
from tests.conftest import in_turn, layouts_of, specialised
from tests.records import ANY, LABEL_RECORDS, RECORDS, SPECIALISED, TENSOR_RECORDS
from vkops.diagnostics.check.compare import as_arrays, mismatch
from vkops.operators import OPERATORS

NAMED = ("interpolate", "pad", "grid_sample", "affine_grid")
each_record = pytest.mark.parametrize("record", RECORDS, ids=str)


def test_every_operator_has_a_record():
    assert (
        {record.operator for record in RECORDS + LABEL_RECORDS + TENSOR_RECORDS}
        == set(OPERATORS)
        <= set(vkops.__all__)
    )


@pytest.mark.each_driver
@pytest.mark.parametrize("record", RECORDS + LABEL_RECORDS, ids=str)
def test_every_layout_and_type(device, record):
    for dtype, layout in in_turn(device, record.types, [None, *layouts_of(device)], shared=True):
        case = record.case(dtype, special="pool" in record.operator)
        oracle.check(case, results := oracle.run(case, layout), note=layout)
        tensors = results if isinstance(results, tuple) else [results]
        wanted = layout and ("planar" if record.operator == "affine_grid" else layout)
        assert {getattr(tensor, "layout", None) for tensor in tensors} == {wanted}


@pytest.mark.parametrize("record", SPECIALISED, ids=str)
@pytest.mark.slow
def test_specialised_kernels_give_the_general_kernels_values(driver_device, record):
    # Rows of whole quads take vector loads and stores, and four channels take vector lanes.
    wide = {1: (24,), 2: (10, 16), 3: (4, 6, 8)}[record.rank]
    pairs = in_turn(driver_device, record.types, layouts_of(driver_device))
    trials = [(*pair, (2, 4), wide) for pair in pairs]
    trials += [(record.types[0], layout, (1, 3), None) for layout in layouts_of(driver_device)]
    for dtype, layout, planes, sizes in trials:
        case = record.case(dtype, planes, sizes, special="pool" in record.operator)
        general = oracle.run(case)
        with specialised(driver_device):
            results = oracle.run(case, layout)
        oracle.check(case, results, note=layout)
        for ours, theirs in zip(as_arrays(results), as_arrays(general), strict=True):
            np.testing.assert_array_equal(ours, theirs)


@each_record
def test_reference_and_meta(record):
    for dtype in record.types:
        case = record.case(dtype, special="pool" in record.operator)
        oracle.check(case, case.expected)
        assert case.function(vkops.meta)(*case.operands) == as_arrays(case.expected)[0].shape
    assert (
        case.function(vkops.meta)(*(x.shape for x in case.operands))
        == as_arrays(case.expected)[0].shape
    )


@each_record
def test_other_types_are_refused_with_the_best_cast(record):
    case = record.case()
    for dtype in {*ANY, "complex64", "U1", "object"} - {*record.types}:
        holds_it = "float64" in record.types and dtype.endswith(("int32", "int64"))
        fix = rf'cast it with \.astype\("float{64 if holds_it else 32}"\)'
        with pytest.raises(TypeError, match=f"has type .* {fix}") as caught:
            case.function(vkops)(np.zeros_like(case.operands[0], dtype), *case.operands[1:])
        assert isinstance(caught.value, vkops.Error)


@each_record
def test_out(device, record):
    case = record.case()
    expected, function = oracle.answer(case), case.function(vkops)
    tensors = [vkops.tensor(x, layout="packed") for x in case.operands]
    for operands in (case.operands, tensors):
        strided = [np.zeros((*x.shape, 2), x.dtype)[..., 1] for x in expected]
        resident = [
            vkops.tensor(np.zeros((1, 1, 3), x.dtype), layout="channels_last") for x in expected
        ]
        for outs in (strided, resident):
            returned = function(*operands, out=tuple(outs) if len(outs) > 1 else outs[0])
            assert list(map(id, returned if len(outs) > 1 else [returned])) == list(map(id, outs))
            oracle.check(case, tuple(outs), expected)


@each_record
def test_compiled(device, record):
    case = record.case()
    for layout in (None, layouts_of(device)[-1]):
        assert (
            mismatch(oracle.run(case, layout, vkops.compile), oracle.run(case), exact=True) is None
        )


@pytest.mark.parametrize("record", [r for r in RECORDS if "pool" in r.operator], ids=str)
def test_unbatched(driver_device, record):
    case = record.case(planes=(5,))
    for layout in (None, *layouts_of(driver_device)):
        oracle.check(case, oracle.run(case, layout), note=layout)


@each_record
def test_empty_batch(runtime, record):
    case = record.case(planes=(0, 3))
    with vkops.Device(runtime=runtime) as device:
        for layout in (None, *layouts_of(device)):
            oracle.check(case, oracle.run(case, layout), case.expected)
    assert len(as_arrays(case.expected)[0]) == 0


@each_record
def test_memory_layout_never_changes_a_result(record, tmp_path):
    case = record.case()
    (x, *rest), function = case.operands, case.function(vkops)
    np.save(tmp_path / "x.npy", x)
    arrays = {
        "sliced": np.repeat(x, 2, -1)[..., 1::2],
        "reversed": np.flip(np.flip(x).copy()),
        "fortran": np.asfortranarray(x),
        "channels last": np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1),
        "byte-swapped": x.astype(x.dtype.newbyteorder()),
        "mapped, read-only": np.load(tmp_path / "x.npy", mmap_mode="r"),
        "unaligned": np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
        "broadcast": np.broadcast_to(x[:1, :1], x.shape),
    }
    for name, array in arrays.items():
        plain = np.array(array, "float32", order="C")
        assert mismatch(function(array, *rest), function(plain, *rest), exact=True) is None, name


def test_channels_last_is_read_and_returned_as_it_is(rng):
    x = rng.standard_normal((1, 12, 10, 3), "float32").transpose(0, 3, 1, 2)
    assert vkops.max_pool2d(x, 2).transpose(0, 2, 3, 1).flags.c_contiguous


def test_anything_with_dlpack_or_array_is_accepted(rng):
    x = rng.standard_normal((1, 2, 6, 6), "float32")
    offers_array = type("Offers", (), {"__array__": lambda self, dtype=None, copy=None: x})()
    methods = {name: staticmethod(getattr(x, name)) for name in ("__dlpack__", "__dlpack_device__")}
    for given in (offers_array, type("Capsule", (), methods)()):
        np.testing.assert_array_equal(vkops.max_pool2d(given, 2), vkops.max_pool2d(x, 2))


@pytest.mark.parametrize("name", [n for n in OPERATORS if "max_" in n or "lp_" in n or n in NAMED])
def test_signatures_are_pytorchs(name):
    theirs = getattr(F, f"{name}_with_indices", None) or getattr(F, name)
    ours, theirs = (
        [(p.name, p.default) for p in inspect.signature(f).parameters.values()]
        for f in (getattr(vkops, name), theirs)
    )
    extras = [(name, None) for name in ("channel_axis", "nodata", "out")]
    assert ours == [*theirs, *(extra for extra in extras if extra in ours[:-1]), extras[-1]]


def test_operators_pickle_by_name():
    for namespace in (vkops, vkops.grad, vkops.meta, vkops.reference, vkops.reference.grad):
        for function in (
            getattr(namespace, name) for name in namespace.__all__ if name in OPERATORS
        ):
            assert pickle.loads(pickle.dumps(function)) is function


def test_indices_cost_nothing_unless_asked_for(fresh, rng):
    device = fresh()
    x = vkops.tensor(rng.standard_normal((1, 4, 64, 64), "float32"), device=device)
    with device._engine.captured() as commands:
        y = vkops.max_pool2d(x, 2)
    assert [len(command.resources) for command in commands] == [2]
    assert device.memory().in_use == 4 * (np.prod(x.shape) + np.prod(y.shape))
