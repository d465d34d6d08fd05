tenon_test(memplan tenon_engine)
