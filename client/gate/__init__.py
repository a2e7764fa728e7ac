"""A site decides: its policy admits each task, and each reply is masked and recorded."""
