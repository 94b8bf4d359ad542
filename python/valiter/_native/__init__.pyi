from .learn import *  # noqa: F403
from .model import *  # noqa: F403
from .plan import *  # noqa: F403
from .rules import *  # noqa: F403

__version__: str
