# Occupancy anticipation: ANS with a mapper that guesses what it has not seen.
extends: ans
mapping:     {use: anticipation}
exploration: {use: occant}
