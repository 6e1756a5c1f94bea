"""What a file holds besides its one label column: annotators, rejections and other labels."""
