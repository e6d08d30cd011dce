"""The readers of a data file or a folder of images. They need the extra `label`."""

from skactive._cli.files.data import DataFile, ReadOptions
from skactive._cli.files.read import read_data
