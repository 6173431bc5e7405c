"""Memory, compute, timing and energy budgets. Each produces a `BudgetReport`."""
