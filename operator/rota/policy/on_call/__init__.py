"""Works out the answers for someone who is on call: causes, changes, slow Jobs, and what to run again."""
