cdef extern from "answer.h":
    int c_answer "answer"()


def answer():
    return c_answer()
