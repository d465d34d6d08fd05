tenon_test(ir tenon_engine)
