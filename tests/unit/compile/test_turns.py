import threading

from cubake.cache.history import CompileCost, CompileHistory
from cubake.compile.slots import CompileSlots


def test_a_compile_waits_for_memory_although_cores_are_free():
    budget, admitted = CompileSlots(cores=8, memory=3), threading.Event()

    def second():
        with budget.turn(1, 2):
            admitted.set()

    with budget.turn(1, 2):
        threading.Thread(target=second).start()
        assert not admitted.wait(0.1)
    assert admitted.wait(30)


def test_threads_shrink_to_fit_and_the_oversized_run_alone():
    budget = CompileSlots(cores=4, memory=6)
    for threads, memory, granted in [(8, 1, 4), (4, 3, 2), (0, 1, 4), (1, 100, 1)]:
        with budget.turn(threads, memory) as got:
            assert got == granted


def test_the_longest_that_waits_goes_first():
    budget, order = CompileSlots(cores=1, memory=1), []

    def compile(seconds):
        with budget.turn(1, 1, seconds):
            order.append(seconds)

    threads = [threading.Thread(target=compile, args=[seconds]) for seconds in (1, 30, 5)]
    with budget.turn(1, 1):
        for thread in threads:
            thread.start()
        while len(budget._queue) < 3:
            threading.Event().wait(0.01)
    for thread in threads:
        thread.join()
    assert order == [30, 5, 1]


def test_measured_memory_replaces_the_guess_until_a_compile_fails(tmp_path):
    costs, giga = CompileHistory(tmp_path / "costs"), 2**30
    costs.record("small", CompileCost(memory=giga // 10, seconds=1, assumed=2 * giga))
    costs.record("large", CompileCost(memory=5 * giga, seconds=9))
    costs.save()
    costs = CompileHistory(tmp_path / "costs")
    assert giga // 10 < costs.estimate("small", 2 * giga).memory < giga // 2
    assert costs.estimate("new", 2 * giga).memory == 5 * giga
    costs.record("small", None)
    assert costs.estimate("small", 8 * giga).memory == 8 * giga
    (tmp_path / "costs").write_text("{damaged")
    assert CompileHistory(tmp_path / "costs").estimate("large", giga).memory == giga


def test_raising_the_guess_beats_an_earlier_figure_until_it_is_measured_again():
    costs, giga = CompileHistory(None), 2**30
    costs.record("grown", CompileCost(memory=giga, seconds=1, assumed=2 * giga))
    assert costs.estimate("grown", 8 * giga).memory == 8 * giga
    costs.record("grown", CompileCost(memory=3 * giga, seconds=1, assumed=8 * giga))
    assert 3 * giga < costs.estimate("grown", 8 * giga).memory < 4 * giga


def test_a_killed_compile_is_forgotten_on_disk_even_if_it_was_the_only_one(tmp_path):
    costs = CompileHistory(tmp_path / "costs")
    for cost in (CompileCost(memory=1, seconds=1, assumed=2**30), None):
        costs.record("only", cost)
        costs.save()
    assert CompileHistory(tmp_path / "costs").estimate("only", 2**30).memory == 2**30
