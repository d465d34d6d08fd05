tenon_test(models/hub tenon_models)
