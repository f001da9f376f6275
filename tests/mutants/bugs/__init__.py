"""The planted bugs, chosen from the code without reading the bots' checkers or running a drill.

Never drop one because it survives. When its line is rewritten, plant the same fault in the new one.
"""

from tests.mutants.bugs import follower, indexer, quoter, reads, sender, supervisor

MUTANTS = [
    mutant
    for part in (supervisor, sender, reads, follower, quoter, indexer)
    for mutant in part.MUTANTS
]
