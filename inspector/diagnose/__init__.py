"""Laying what a board computed beside what it should have, and naming the cause."""
