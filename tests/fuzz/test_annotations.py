"""Whatever an annotation or a stored record holds, reading it gives a value or a short error."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controllers.job import record as job_record
from pyroclast.api import (
    array_record,
    arrays,
    attempts,
    cordons,
    maintenance,
    node_failures,
    outcomes,
    policy,
)
from pyroclast.api.core import Node
from pyroclast.api.job import JobStatus
from pyroclast.api.limits import MAX_REPLICAS, MAX_TRIALS
from pyroclast.api.meta import ObjectMeta, parse
from pyroclast.api.name_lists import read_names, write_names
from pyroclast.api.stages import decode_stages
from pyroclast.gpus import ascend, gpu_share, nvidia
from pyroclast.gpus.annotations import MOST_GPUS, AnnotationError, Slice, decode_assignment
from scheduler.devices.numa.reports import MOST_CPUS, ReportError, cpu_set
from tests.fuzz.strategies import BOTTOMLESS, damaged, damaged_json, examples, parsed, storable

NOW = 1_790_000_000
few = examples(40)


def node_with(key, text):
    return Node(metadata=ObjectMeta(annotations={key: text or ""}))


@few
@given(damaged("0-199%8", "1,3,5-9", "0-15:4,7 % 2"))
def test_an_array_is_refused_or_reads_back(text):
    if spec := parsed(arrays.parse, arrays.ArrayError, text):
        assert 0 < len(spec.indexes) <= MAX_TRIALS
        assert arrays.parse(str(spec.indexes)).indexes == spec.indexes


@few
@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 20), st.integers(1, 5)), min_size=1))
def test_an_array_has_each_index_of_its_ranges_once(parts):
    text = ",".join(f"{first}-{first + more}:{step}" for first, more, step in parts)
    wanted = sorted(
        {n for first, more, step in parts for n in range(first, first + more + 1, step)}
    )

    indexes = arrays.parse(text).indexes

    assert list(indexes) == wanted
    assert [indexes.position(each) for each in wanted] == list(range(len(wanted)))


@examples(100)
@given(
    damaged(
        "2027-01-05T08:00:00Z/4h new fans",
        "2027-01-05T08:00:00.5+01:00/2027-01-05T09:00:00Z\n2027-02-01T00:00Z/1d12h: power",
    )
)
def test_maintenance_windows_mean_the_same_once_written_back(text):
    def read(text):
        return maintenance.schedule_of(node_with(maintenance.MAINTENANCE, text), NOW)

    first = read(text)
    second = read(maintenance.write_schedule(*first))

    assert all(each.end > max(NOW, each.start) for each in first.windows)
    assert sorted(map(str, second.windows)) == sorted(map(str, first.windows))
    assert second.unreadable.keys() == first.unreadable.keys()


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("2027-01-05T08:00:00Z/0.5s", "it must end after it starts"),
        ("8999-12-31T08:00:00Z/2d", "its end is out of range"),
        ("1971-01-01T00:00:00+01:00/99999d", "the year 1971 is out of range"),
    ],
)
def test_a_window_that_could_not_be_written_back_is_refused(line, why):
    found = maintenance.schedule_of(node_with(maintenance.MAINTENANCE, line), NOW)
    assert found == ([], {line: why})


@few
@given(damaged("GPU-a,GPU-b: Xid 79\nGPU-c", '["GPU-a", "GPU-b"]'))
def test_cordons_mean_the_same_once_written_back(text):
    found = cordons.read_gpu_list(text)
    again = cordons.read_gpu_list(cordons.write_gpu_list(found) or "")
    assert again == {gpu: cordons.one_line(why) for gpu, why in found.items()}


POLICY = {
    policy.PER_USER: "gpus=4,running=2\ncpu=500m,memory=64Gi",
    policy.GPU_QUOTA: "H100=4,A10=0.5",
    policy.MAX_RUN_TIME: "1d 12h",
    policy.MIN_RUN_TIME: "10m",
    policy.PREEMPTIBLE: "true",
    policy.MAX_PRIORITY: "high",
    policy.ALLOWED_USERS: 'ada,"CN=bo,O=lab"',
    policy.ALLOWED_GROUPS: "vision\nspeech",
    policy.PROVISIONING_CLASS: "check-capacity.autoscaling.x-k8s.io",
    policy.PROVISIONING_PARAMETERS: "ValidUntilSeconds=60",
}


@examples(100)
@given(st.sampled_from(policy.KEYS), st.data())
def test_a_damaged_queue_setting_is_named_and_spoils_no_other(key, data):
    found, problems = policy.read_policy(POLICY | {key: data.draw(damaged(POLICY[key]))})

    assert all(each.key == key and 0 < len(each.why) < 500 for each in problems)
    assert all(limit >= 0 for limit in (*found.per_user.values(), *found.gpu_quota.values()))


@few
@given(st.lists(st.text("a,\" ='", min_size=1).map(str.strip).filter(bool)))
def test_names_read_back(names):
    assert read_names(write_names(names)) == names


ASCEND = ascend.plugin_for(ascend.ASCEND_310P, 5)
NPUS = [
    {"id": f"N{n}", "count": 7, "devmem": 24576, "health": True, "custominfo": {"NetworkID": n}}
    for n in range(2)
]


@few
@given(damaged_json(json.dumps(NPUS)))
def test_registered_npus_can_be_written_into_an_assignment_and_read_back(text):
    annotations = {ASCEND.register: text}
    cards = parsed(lambda: ASCEND.cards_on(annotations, soft=False), AnnotationError) or ()

    slices = tuple(Slice(card.uuid, card.memory, 0) for card in cards)
    assert decode_assignment(ASCEND.encode((slices,)))[0] == slices
    assert not cards or len(ASCEND.networks(annotations)) in (0, len(cards))


@few
@given(damaged("0,2", "007"))
def test_gpu_share_indexes_are_refused_or_read_back(text):
    if found := parsed(gpu_share.indexes, AnnotationError, text):
        assert gpu_share.indexes(",".join(found)) == found


@few
@given(damaged("4"), damaged("64Ki"), damaged("16384"))
def test_a_gpu_share_node_is_refused_or_has_gpus_with_memory(number, memory, label):
    labels = dict.fromkeys((nvidia.MEMORY_LABEL, nvidia.REPLICAS_LABEL), label)
    capacity = {gpu_share.NUMBER: number, gpu_share.MEMORY: memory}
    node = parse({"metadata": {"labels": labels}, "status": {"capacity": capacity}}, Node)

    gpus = parsed(gpu_share.gpus_on, AnnotationError, node) or ()

    assert len(gpus) <= MOST_GPUS
    assert all(0 < gpu.memory < 2**31 for gpu in gpus)
    assert nvidia.labels_of(node).replicas > 0


@few
@given(damaged("0-3,8,10-11"))
def test_a_cpu_set_is_refused_or_has_the_cpus_that_it_names(text):
    if cpus := parsed(cpu_set, ReportError, text, "cpus"):
        ends = [list(map(int, part.split("-"))) for part in text.split(",")]
        assert cpus == sum({1 << n for each in ends for n in range(each[0], each[-1] + 1)})
        assert cpus.bit_length() <= MOST_CPUS


@few
@given(damaged_json('[{"task":"a","pods":2,"after":["b"],"template":{"spec":{"containers":[]}}}]'))
def test_stages_are_refused_or_within_the_limit(text):
    stages = parsed(decode_stages, ValueError, storable(text)) or ()
    assert sum(stage.pods for stage in stages) <= MAX_REPLICAS


def failures(text):
    return node_failures.read_failures(node_with(node_failures.FAILURES, text), NOW)


def in_status(key, read):
    return lambda text: read(JobStatus(controlled_resources={key: text}))


RECORDS = {
    "array": (
        in_status(array_record.RECORD_KEY, array_record.read_record),
        array_record.write_record(array_record.ArrayRecord("0-9", 2, active=3, ended=12)),
    ),
    "job": (
        in_status(job_record.RECORD_KEY, job_record.read_record),
        '{"pods":{"worker":"3L"},"command":"a"}',
    ),
    "history": (in_status(attempts.HISTORY_KEY, attempts.read_history), '{"attempts":[]}'),
    "deleted pod": (
        in_status(f"{outcomes.KEY_PREFIX}a", outcomes.deleted_pods),
        '{"status":{"phase":"Failed"}}',
    ),
    "failures": (failures, f'[[{NOW},"a","b","c",["d"],false]]'),
}


@pytest.mark.parametrize("kind", RECORDS)
@examples(25)
@given(data=st.data())
def test_a_damaged_record_is_read_or_counts_as_missing(kind, data):
    read, sample = RECORDS[kind]
    whole, found = read(sample), read(storable(data.draw(damaged_json(sample))))
    assert whole
    assert found == read("") or isinstance(found, type(whole))


@pytest.mark.parametrize("kind", RECORDS)
def test_a_record_that_is_nested_without_end_counts_as_missing(kind):
    read, sample = RECORDS[kind]
    unknown = f'{sample[:-1]},"unknown":' if sample.endswith("}") else f"{sample[:-2]},"
    assert read(unknown + BOTTOMLESS) == read("")
