"""Machine, exciter, governor and stabiliser models. To add one, write its file and list it here."""

from tsadaemon.grid.models import gencls, genrou, ieeest, sexs, tgov1

MODELS = {module.MODEL.name: module.MODEL for module in (gencls, genrou, ieeest, sexs, tgov1)}
