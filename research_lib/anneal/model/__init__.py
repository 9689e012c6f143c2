"""Problems, and results in their terms. No other folder knows a problem's kind or sense."""
