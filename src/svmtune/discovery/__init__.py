"""The search for a kernel's formula: grammars, the controller, its reward loop and the finals."""
