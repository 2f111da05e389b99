"""What streamplan asks of the operating system. Every file that a user keeps is written through `outputs.Outputs`."""
