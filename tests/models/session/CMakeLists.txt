tenon_test(models/session tenon_models)
