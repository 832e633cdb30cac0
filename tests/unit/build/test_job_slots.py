from cubake.build.job_slots import JobSlots


def test_jobs_build_in_the_order_in_which_they_joined():
    places = JobSlots(2)
    assert [places.join(job) for job in "abcd"] == [True, True, False, False]
    places.leave("b")
    assert [places.join(job) for job in "dc"] == [False, True]
    places.wait("c")
