tenon_test(backends/cpu tenon_device_suite)
