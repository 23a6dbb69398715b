"""Text, numbers and tables, as solvers print them and as users save them. It knows no config and no study.

For a solver's files, begin at `readers`, or at `growing` while they still grow. For a user's table, begin at
`user_files`. Both rest on `text` and `numbers`.
"""
