"""The annotations, byte for byte."""

import pytest

from pyroclast.gpus.annotations import (
    HAMI,
    VOLCANO,
    AnnotationError,
    Gpu,
    Slice,
    decode_assignment,
)
from scheduler.devices.vgpu.settings import DeviceConfigError, read_device_config


def test_a_register_annotation_is_read_with_or_without_the_mode():
    text = "GPU-a,10,16384,NVIDIA-Tesla T4,true,mig:GPU-b,4,8192,NVIDIA-L4,false:"
    assert VOLCANO.cards(text) == (
        Gpu("GPU-a", 10, 16384, "NVIDIA-Tesla T4", True, "mig"),
        Gpu("GPU-b", 4, 8192, "NVIDIA-L4", False, "hami-core"),
    )


def test_hami_leaves_out_what_is_zero_or_false():
    text = '[{"id":"GPU-a","count":10,"devmem":100,"type":"T4","health":true},{"id":"GPU-b"}]'
    assert [(card.uuid, card.healthy) for card in HAMI.cards(text)] == [
        ("GPU-a", True),
        ("GPU-b", False),
    ]


def test_hamis_older_register_is_read_too():
    text = "GPU-a,10,100,100,T4,0,true:GPU-b,10,100,100,A30,0,true,1,mig:"
    assert [(card.model, card.healthy) for card in HAMI.cards(text)] == [
        ("T4", True),
        ("A30", False),
    ]


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        (VOLCANO, "nonsense"),
        (VOLCANO, "GPU-a,10,-5,T4,true,hami-core:"),
        (VOLCANO, "GPU-a,10,99999999999999999999,T4,true:"),
        (VOLCANO, "GPU-a,1,1,T4,true:GPU-a,1,1,T4,true:"),
        (VOLCANO, "".join(f"GPU-{index},1,1,T4,true:" for index in range(65))),
        (HAMI, "[{"),
        (HAMI, '[{"id":"a,b"}]'),
    ],
)
def test_a_malformed_register_annotation_is_refused(dialect, text):
    with pytest.raises(AnnotationError):
        dialect.cards(text)


def test_every_container_has_a_segment():
    assignment = ((), (Slice("GPU-a", 4000, 25), Slice("GPU-b", 10, 0, "group2-3")))
    text = ";GPU-a,NVIDIA,4000,25:GPU-b[group2-3],NVIDIA,10,0:"
    assert (VOLCANO.encode(assignment), HAMI.encode(assignment)) == (text, f"{text};")
    assert decode_assignment(text) == assignment


def test_mig_instances_are_counted_in_memory_units():
    config = read_device_config("""
nvidia:
  gpuMemoryFactor: 4
  knownMigGeometries:
    - models: [A30]
      allowedGeometries:
        - {group: halves, geometries: [{name: half, memory: 12288, count: 2}]}
""")
    assert config.geometries("NVIDIA-A30") == {"halves": [3072, 3072]}
    assert config.geometries("NVIDIA-T4") == {}


def test_a_bad_device_config_names_the_field():
    with pytest.raises(DeviceConfigError, match="gpuMemoryFactor"):
        read_device_config("nvidia: {gpuMemoryFactor: lots}")
