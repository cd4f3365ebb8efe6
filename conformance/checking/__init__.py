"""`opconform check`: what becomes of each layer of a model, why, and what to change."""
