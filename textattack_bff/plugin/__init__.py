"""The classes that plug into TextAttack, and every workaround for it."""

from textattack_bff.plugin.stopwords import provide_stopwords

provide_stopwords()
