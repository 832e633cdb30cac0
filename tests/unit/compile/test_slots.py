import threading

from cubake.cache.history import CompileCost, CompileHistory
from cubake.compile.slots import CompileSlots


def test_a_compile_waits_for_memory_although_cores_are_free():
    slots, admitted = CompileSlots(cores=8, memory=3), threading.Event()

    def second():
        with slots.acquire(1, 2):
            admitted.set()

    with slots.acquire(1, 2):
        threading.Thread(target=second).start()
        assert not admitted.wait(0.1)
    assert admitted.wait(30)


def test_threads_shrink_to_fit_and_the_oversized_run_alone():
    slots = CompileSlots(cores=4, memory=6)
    for threads, memory, granted in [(8, 1, 4), (4, 3, 2), (0, 1, 4), (1, 100, 1)]:
        with slots.acquire(threads, memory) as got:
            assert got == granted


def test_the_longest_that_waits_goes_first():
    slots, order = CompileSlots(cores=1, memory=1), []

    def compile(seconds):
        with slots.acquire(1, 1, seconds):
            order.append(seconds)

    threads = [threading.Thread(target=compile, args=[seconds]) for seconds in (1, 30, 5)]
    with slots.acquire(1, 1):
        for thread in threads:
            thread.start()
        while slots.waiting < 3:
            threading.Event().wait(0.01)
    for thread in threads:
        thread.join()
    assert order == [30, 5, 1]


def test_measured_memory_replaces_the_guess_until_a_compile_fails(tmp_path):
    history, giga = CompileHistory(tmp_path / "history"), 2**30
    history.record("small", CompileCost(memory=giga // 10, seconds=1, assumed=2 * giga))
    history.record("large", CompileCost(memory=5 * giga, seconds=9))
    history.save()
    history = CompileHistory(tmp_path / "history")
    assert giga // 10 < history.estimate("small", 2 * giga).memory < giga // 2
    assert history.estimate("new", 2 * giga).memory == 5 * giga
    history.record("small", None)
    assert history.estimate("small", 8 * giga).memory == 8 * giga
    (tmp_path / "history").write_text("{damaged")
    assert CompileHistory(tmp_path / "history").estimate("large", giga).memory == giga


def test_raising_the_guess_beats_an_earlier_figure_until_it_is_measured_again():
    history, giga = CompileHistory(None), 2**30
    history.record("grown", CompileCost(memory=giga, seconds=1, assumed=2 * giga))
    assert history.estimate("grown", 8 * giga).memory == 8 * giga
    history.record("grown", CompileCost(memory=3 * giga, seconds=1, assumed=8 * giga))
    assert 3 * giga < history.estimate("grown", 8 * giga).memory < 4 * giga


def test_a_killed_compile_is_forgotten_on_disk_even_if_it_was_the_only_one(tmp_path):
    history = CompileHistory(tmp_path / "history")
    for cost in (CompileCost(memory=1, seconds=1, assumed=2**30), None):
        history.record("only", cost)
        history.save()
    assert CompileHistory(tmp_path / "history").estimate("only", 2**30).memory == 2**30
