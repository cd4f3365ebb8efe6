"""What a command is pointed at (a case id, a folder or a model), as a case, and the evidence it leaves."""
