"""From a user's table to a fitted `Model`, and everything that the model can say about rows.

fit:      sample -> schema -> merge and fold -> search -> average -> finish on all rows
predict:  encode -> warp -> score -> temper -> average -> class table
"""
