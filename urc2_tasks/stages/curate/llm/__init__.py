"""The LLMs of a curation: what each is asked in its trial and after it, its jobs, and its verdicts."""
