"""Search strategies. They see a space and scores, never an SVM."""
