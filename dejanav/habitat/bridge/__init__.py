"""What runs in Habitat's interpreter: these files need only Python 3.8 and any numpy.

They import each other as top-level modules there, and as parts of this package here.
"""
