from pyroclast.client import UsageRow
from pyroclast.usage.rows import grouped
from pyroclast.usage.tables import Account


def test_a_row_has_each_figure_under_its_own_name():
    table = {Account("vision", "ada", "team", "H100"): [3600 * n for n in range(1, 7)]}
    (row,) = map(UsageRow.of, grouped(table, ("model", "user")))
    assert (row.queue, row.user, row.namespace, row.model) == (None, "ada", None, "H100")
    assert (row.gpu_hours, row.cpu_hours, row.memory_gib_hours) == (1, 2, 3)
    assert (row.lost_gpu_hours, row.lost_cpu_hours, row.lost_memory_gib_hours) == (4, 5, 6)
