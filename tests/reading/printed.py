"""What XFOIL, OpenFOAM, ngspice and CalculiX print, to the character."""

# ruff: noqa: E501, W291, W293

NGSPICE = """\
No. of Data Rows : 141
gain                =  7.085327e+01
ugf                 =  5.354880e+07
pm                  =  2.424184e+01
ngspice-39 done
"""

NGSPICE_FAILED = """\
gain                =  6.491882e+01
 meas ac ugf when vdb(out)=0 failed!

 meas ac pm find ph when vdb(out)=0 failed!

ngspice-39 done
"""

NGSPICE_STDERR = """\
Error: measure  ugf  when(WHEN) : out of interval

Error: measure  pm  find(AT) : out of interval
"""

NGSPICE_MEASURES = """\
trise               =  2.197212e-06 targ=  2.303078e-06 trig=  1.058659e-07
vmax                =  9.999546e-01 at=  1.000000e-05
dbl                 =   failed
"""

POLAR = """\
 xtrf =   1.000 (top)        1.000 (bottom)  
 Mach =   0.000     Re =     0.500 e 6     Ncrit =   9.000  9.000
  
   alpha    CL        CD       CDp       CM     Top_Xtr  Bot_Xtr  Top_Itr  Bot_Itr
  ------ -------- --------- --------- -------- -------- -------- -------- --------
   4.055   1.0157   0.00965   0.00178  -0.1229   0.5032   1.0000  32.4257 160.0000
"""

POLAR_UNCONVERGED = """\
  
   alpha    CL        CD       CDp       CM     Top_Xtr  Bot_Xtr  Top_Itr  Bot_Itr
  ------ -------- --------- --------- -------- -------- -------- -------- --------
"""

XFOIL_UNCONVERGED = """\
 100   rms: 0.4783E+03   max: -.2154E+04   C at   43  2   RLX: 0.000
       a =  1.803      CL =  0.5556
      Cm = -0.0512     CD =  0.08142   =>   CDf =  0.00570    CDp =  0.07572
 VISCAL:  Convergence failed
      9.000    8.5123   0.081417   0.001522   0.002468   0.000947    0.2575     #
"""

XFOIL_OVERFLOW = """\
      Cm = -0.1002     CD =*********   =>   CDf =  0.00225    CDp =*********
      Cm = -0.3011     CD =*********   =>   CDf =  0.00678    CDp =*********
      Cm =  0.2853     CD = Infinity   =>   CDf =  0.00310    CDp = Infinity
      9.000   66.3397***********   0.023619   0.022769  -0.000850    0.0113     #
"""

SURFACE_SCALAR = """\
# Faces         : 16
# Area          : 1.00000000e+00
# Scale factor  : 1.00000000e+00
# Time          \tareaAverage(p)
107             \t-3.34125828e-02
"""

SURFACE_VECTOR = """\
# Faces         : 16
# Area          : 2.50000000e+00
# Scale factor  : 1.00000000e+00
# Time          \tmax(U)
107             \t(9.06762153e-01 1.04377905e-02 0.00000000e+00)
"""

FORCE_1912 = """\
# Force         
# CofR          : (0.00000000e+00 0.00000000e+00 0.00000000e+00)
#
# Time          \t(total_x total_y total_z)\t(pressure_x pressure_y pressure_z)\t(viscous_x viscous_y viscous_z)
107             \t(2.32484077e-01 -1.18723170e+00 -1.85184795e-20)\t(1.22450407e-01 -1.18062136e+00 -1.71574939e-20)\t(1.10033670e-01 -6.61033862e-03 -1.36098552e-21)
"""

COEFFICIENT_1912 = """\
# Aref          : 1.00000000e+00
# CofR          : (0.00000000e+00 0.00000000e+00 0.00000000e+00)
#
# Time          \tCd              \tCs              \tCl              \tCmRoll          \tCmPitch         \tCmYaw           \tCd(f)           \tCd(r)           \tCs(f)           \tCs(r)           \tCl(f)           \tCl(r)           
107             \t4.64968155e-01\t3.70369589e-20\t-2.37446339e+00\t1.18723170e+00\t7.20725178e+00\t2.32484077e-01\t1.41971577e+00\t-9.54747620e-01\t2.32484077e-01\t-2.32484077e-01\t6.02002008e+00\t-8.39448348e+00
"""

PROBES_1912 = """\
# Probe 0 (-1 0.1 0.5)
# Probe 1 (12 2.3 0.5)
#         Probe               0               1
#          Time
            107               (1.0518812 -0.0035483282 0)               (-0.053334328 -1.75856e-05 0)
"""

SOLVER_INFO = """\
# Solver information
# Time          \tU_solver        \tUx_initial      \tUx_final        \tUx_iters        \tUy_initial      \tUy_final        \tUy_iters        \tU_converged     \tp_solver        \tp_initial       \tp_final         \tp_iters         \tp_converged     
107             \tsmoothSolver\t2.08083570e-07\t2.01574600e-08\t1\t9.57352400e-06\t1.25320720e-07\t2\tfalse\tGAMG\t1.16441470e-06\t1.84010070e-08\t2\ttrue
"""

FORCE_2412 = """\
# Force         
# CofR          : (0.00000000e+00 0.00000000e+00 0.00000000e+00)
#
# Time          \ttotal_x total_y total_z\tpressure_x pressure_y pressure_z\tviscous_x viscous_y viscous_z
107              2.32484077e-01 -1.18723170e+00 -1.85184795e-20 1.22450407e-01 -1.18062136e+00 -1.71574939e-20 1.10033670e-01 -6.61033862e-03 -1.36098552e-21
"""

COEFFICIENT_2412 = """\
# Aref          : 1.00000000e+00
# CofR          : (0.00000000e+00 0.00000000e+00 0.00000000e+00)
#
# Time          \tCd              \tCd(f)           \tCd(r)           \tCl              \tCl(f)           \tCl(r)           \tCmPitch         \tCmRoll          \tCmYaw           \tCs              \tCs(f)           \tCs(r)           
107             \t4.64968155e-01\t1.41971577e+00\t-9.54747620e-01\t-2.37446339e+00\t6.02002008e+00\t-8.39448348e+00\t7.20725178e+00\t1.18723170e+00\t2.32484077e-01\t3.70369589e-20\t2.32484077e-01\t-2.32484077e-01
"""

PROBES_2412 = """\
# Probe 0 (-1 0.1 0.5)
# Probe 1 (12 2.3 0.5)
# Time          0               1              
107             (1.0518812 -0.0035483282 0) (-0.053334328 -1.75856e-05 0)
"""

CHECK_MESH = """\
 ***Zero or negative cell volume detected.  Minimum negative volume: -5.7275901e-05, Number of negative volume cells: 3
 ***Number of non-orthogonality errors: 11.
 ***Error in face pyramids: 32 faces are incorrectly oriented.
 ***Max skewness = 86.759057, 16 highly skew faces detected which may impair the quality of the results
Failed 4 mesh checks.
"""

BEAM = """\

 displacements (vx,vy,vz) for set TIP and time  0.1000000E+01

        25 -4.077294E-13 -7.643195E+01  2.139552E-08

 stresses (elem, integ.pnt.,sxx,syy,szz,sxy,sxz,syz) for set EALL and time  0.1000000E+01

         1   1 -8.740187E+01 -2.013354E+01 -2.073728E+00 -1.236427E+00 -2.861596E-01  4.370427E+00
         1   2 -8.312137E+01  2.288023E-02 -2.652016E-01 -1.236427E+00  6.627491E-01 -9.288862E-02
         1   3  8.740187E+01  2.013354E+01  2.073728E+00 -1.236427E+00  2.861596E-01  4.370427E+00
"""

BEAM_MASS = """\
        12  50  1.626650E+01 -7.774641E-01  9.162277E-01 -4.717228E+00  2.867266E+00 -1.193073E+00

 total mass for set EALL and time  0.1000000E+01

        4.000007E-04

 total mass moment of inertia (xx,yy,zz,xy,xz,yz) for set EALL and time  0.1000000E+01

        3.335914E+01  1.740047E-02  6.533345E-03 -1.891933E-17  9.446111E-18  6.251103E-19
"""

BEAM_TINY = """\

 displacements (vx,vy,vz) for set TIP and time  0.1000000E+01

        25 -8.050566-121 -1.528639-106  4.279076-116
"""
