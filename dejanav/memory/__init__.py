"""The lasting memory: abstract models, their store and index, and relocalization in them."""
