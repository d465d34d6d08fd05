tenon_test(models/tokenizer tenon_models)
