tenon_test(backends/cpu tenon_test_support)
