"""The ground: models, cases, compilers, references, the judge and the run folder."""
