"""The diagnosis benchmark's boards and faults, which share no code with the product.

Only `scoring` imports `inspector`, and only its public API.
"""
