"""What a guard must decide, and what each recipient is then owed."""
