"""Commands and flags."""

from textattack_bff.stopwords import provide_stopwords

provide_stopwords()
