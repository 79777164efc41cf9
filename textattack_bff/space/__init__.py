"""The strict synonym space: words, dictionaries, filters, builder and store."""
