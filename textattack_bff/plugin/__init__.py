"""The classes that plug into TextAttack."""

from textattack_bff.stopwords import provide_stopwords

provide_stopwords()
