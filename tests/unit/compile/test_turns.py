import threading

from cubake.compile.turns import Budget


def test_a_compile_waits_for_memory_although_cores_are_free():
    budget, admitted = Budget(cores=8, memory=3), threading.Event()

    def second():
        with budget.turn(1, 2):
            admitted.set()

    with budget.turn(1, 2):
        threading.Thread(target=second).start()
        assert not admitted.wait(0.1)
    assert admitted.wait(30)


def test_threads_shrink_to_fit_and_the_oversized_run_alone():
    budget = Budget(cores=4, memory=6)
    for threads, memory, granted in [(8, 1, 4), (4, 3, 2), (0, 1, 4), (1, 100, 1)]:
        with budget.turn(threads, memory) as got:
            assert got == granted
