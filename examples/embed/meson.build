# Takes an installed Lockstep, or else the one in subprojects/lockstep.
project('embed', 'c')

executable('train', 'train.c', dependencies: dependency('lockstep'))
