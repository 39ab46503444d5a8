"""Tables as people save them: `sheet` finds the cells, and `values` says what they mean."""
