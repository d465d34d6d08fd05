tenon_test(backends/reference tenon_engine)
