cdef class Mill:
    cpdef double grind(self, long rounds):
        cdef long i
        cdef double meal = 1
        for i in range(rounds):
            meal = meal * meal * 0.25 + meal * 0.5 + 0.125  # the hot line
        return meal

    def batches(self):
        yield self.grind(300000)


def load_data():
    """Its symbol could also be read as the method `data` of a class `load`."""
    return list(Mill().batches())
